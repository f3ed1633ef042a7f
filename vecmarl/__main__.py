from vecmarl.cli import main

raise SystemExit(main())
