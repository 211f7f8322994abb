import argparse

from envcheck import _pipeline
from envcheck._cli import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_subject_arguments(parser)
    shared.add_rules_argument(parser)


def run(options: argparse.Namespace) -> int:
    shared.write(_pipeline.collect(shared.request_from(options)).to_json())
    return 0
