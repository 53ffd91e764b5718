from sordino.cli.main import main

main()
