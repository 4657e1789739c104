from dyesplit.cli import main

raise SystemExit(main())
