"""Start the server: python server.py -c conf.json"""

from translator_server.cli import main

if __name__ == "__main__":
    main()
