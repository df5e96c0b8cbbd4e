package mqhost

// Transactions lists every transactional id, with its latest transaction.
func (c *Cluster) Transactions() []TransactionInfo {
	c.t.Helper()
	return ask[[]TransactionInfo](c, "transactions", nil)
}

// AbortTransaction aborts a transactional id's open transaction, as its time-out would.
func (c *Cluster) AbortTransaction(id string) {
	c.t.Helper()
	c.do("abort_transaction", params{"id": id})
}

// FenceProducer fences a transactional id's producer and aborts its transaction, as a second instance would.
func (c *Cluster) FenceProducer(id string) {
	c.t.Helper()
	c.do("fence_producer", params{"id": id})
}
