"""What statements and expressions do. It knows no severity and no package."""
