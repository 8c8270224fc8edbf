from warplift.cli import main

raise SystemExit(main())
