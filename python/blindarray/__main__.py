"""`python -m gnuradio.blindarray` is the `blindarray` command."""

from .cli import main

raise SystemExit(main())
