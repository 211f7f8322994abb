"""import-linter forbids circles between siblings; this also finds those between a package and its own modules."""

import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("envcheck", cache_dir=None)
    modules = graph.modules
    order = graphlib.TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in modules})
    assert set(modules) <= set(order.static_order())  # Raises CycleError, which names the circle.
