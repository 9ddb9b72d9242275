from faultwise.cli import run

raise SystemExit(run())
