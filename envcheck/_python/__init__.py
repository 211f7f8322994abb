"""What Python would do with an import or a program, worked out from files. docs/architecture.md lists the parts."""
