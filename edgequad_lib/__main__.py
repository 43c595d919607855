"""``python -m edgequad_lib``."""

from edgequad_lib.cli import main

raise SystemExit(main())
