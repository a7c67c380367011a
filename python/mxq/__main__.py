import sys

from mxq._cli import main

sys.exit(main())
