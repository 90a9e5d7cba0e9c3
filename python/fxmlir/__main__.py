import sys

from fxmlir.cli import main

sys.exit(main())
