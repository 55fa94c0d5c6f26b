"""No module imports itself through others, even inside a function or for type checking alone."""

from graphlib import TopologicalSorter

import grimp


def test_the_package_has_no_import_circle():
    graph = grimp.build_graph("rankwise", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "rankwise.training.engine" in imports["rankwise.runs.job"]  # it is inside a function
    TopologicalSorter(imports).prepare()  # its CycleError lists the circle
