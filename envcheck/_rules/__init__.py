"""Loads, validates and evaluates the data in constraints/."""

from envcheck._rules.binaries import is_from_driver, is_listed, lacks_driver, matches, openmp_vendor, ship_together
from envcheck._rules.calls import ListedCall, Loader, listed_calls, loader_for
from envcheck._rules.cpu import ARCH_ALIASES, instruction_set, runs_programs_of
from envcheck._rules.families import family_of, feature_of, importable, in_stack, members
from envcheck._rules.files import PLACEHOLDER, Rule, check_ids, describe_check, load_rules, toml_files
from envcheck._rules.gpu_libraries import Feature, Picker, User, features, parts_of, pickers, users
from envcheck._rules.gpus import VISIBLE, capability_of, driver_cuda, starts_on, toolkit_of, without_choice_of_cards
from envcheck._rules.history import Span, has_names, is_measured_absent, releases_with, span_in, spans_of
from envcheck._rules.loading import AbiMarker, Loading, Names, backports, known_names, lacking_on, loading_rows
from envcheck._rules.pairings import PAIRED, Companion, bound_for, bounds, declared_needs, fixes_for, paired_needs
from envcheck._rules.suppliers import distribution_of, is_published, owner_by, owner_named, supplied_names, system_fixes
from envcheck._rules.tables import CONSTRAINTS, PACKAGE, fill, fill_known, mapping, phrased, rows, sources
from envcheck._rules.versions import dotted, is_met, is_release, marker_values, release, satisfies, split_requirement
