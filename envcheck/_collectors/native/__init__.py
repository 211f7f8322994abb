"""Facts about compiled programs and libraries."""
