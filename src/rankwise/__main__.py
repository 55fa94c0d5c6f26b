from rankwise.cli.main import main

raise SystemExit(main())
