from kubeloft.stack import main

main()
