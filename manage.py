#!/usr/bin/env python
from evals_site.main import main

if __name__ == "__main__":
    main()
