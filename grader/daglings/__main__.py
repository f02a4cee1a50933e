from daglings.cli import main

main()
