from sanrig.commands import main

main()
