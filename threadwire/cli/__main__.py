from threadwire.cli.main import main

main()
