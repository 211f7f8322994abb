"""Bytes in, records out: one reader a file format."""

from envcheck._formats.binary import BinaryFile, FormatError, TruncatedError, UnreadError, Window
from envcheck._formats.text import LARGEST_TEXT, decode, decode_source
