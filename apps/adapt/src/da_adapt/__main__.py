from da_adapt.cli import main

raise SystemExit(main())
