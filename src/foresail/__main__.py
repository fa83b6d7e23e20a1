from foresail.cli.app import main

main()
