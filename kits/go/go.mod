module mqhost.local/mqhost

go 1.24
