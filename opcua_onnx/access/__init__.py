"""Who may come in: accounts, the server's certificate and the trust list, all as files under dataDir."""
