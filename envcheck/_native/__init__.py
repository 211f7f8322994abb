"""What the dynamic loader would do, on Linux, Windows and macOS."""

from envcheck._native.linked import Linked, highest_versions, library_needs, names_wanted, without_symptom
from envcheck._native.loader import Loader, LoadError, Process
from envcheck._native.macos import MacLoader
from envcheck._native.search import Loaded
from envcheck._native.windows import WindowsLoader
