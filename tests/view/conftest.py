from importlib.util import find_spec

# Without the view extra, the tests that need it are left out.
_NEEDS = {"viser": ["test_server.py", "test_browser.py", "test_command.py"], "matplotlib": ["test_plots.py"]}
collect_ignore = [name for package, names in _NEEDS.items() if not find_spec(package) for name in names]
