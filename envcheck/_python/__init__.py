"""What the interpreter would do with an import or a program, worked out from files. Nothing here runs checked code.

- `finder` turns a module's name into its file.
- `scanner` lists a module's imports cheaply, and `summary` parses it when more must be known.
- `imports` walks the imports, and `extensions` hands the compiled ones to the dynamic loader's model.
- `evaluator` runs statements over abstract values, and keeps each module's namespace.
- `programs` starts a program as its user would.
"""
