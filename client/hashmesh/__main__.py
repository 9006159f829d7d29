from hashmesh.cli.main import main

main()
