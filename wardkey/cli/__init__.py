"""The `wardkey` command line. Each command is a Django management command in `wardkey.management`."""
