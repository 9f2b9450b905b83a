"""The running controller: state table, output guard, control loop, links and systemd."""
