from lobtui.cli import main

main()
