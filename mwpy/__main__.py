from mwpy.cli.main import main

raise SystemExit(main())
