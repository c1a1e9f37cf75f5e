from onevector.cli import main

main()
