import sys

from benchmarks.interfaces import main

main(sys.argv[1:])
