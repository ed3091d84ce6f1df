"""Work for Python, with stacks of some depth: it parses, prints and compares its own library."""

import argparse
import ast
import difflib
import inspect

text = inspect.getsource(argparse)
for _ in range(12):
    printed = ast.unparse(ast.parse(text))
    difflib.SequenceMatcher(None, text.split("\n"), printed.split("\n")).ratio()
