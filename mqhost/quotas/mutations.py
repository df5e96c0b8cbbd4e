"""The controller's accounts for controller_mutation_rate: a token for each partition made or deleted.

A topic is admitted while its client has no debt, however large the topic is (KIP-599). With a rate of 1 a
second the bucket holds 11 tokens. A topic of 20 partitions is created, and the next is refused for 9 s.
"""

from mqhost.bus.messages.controller import Admission, ChargeMutations
from mqhost.quotas.rates import MAX_ACCOUNTS, TokenBucket, Window


class MutationAccounts:
    def __init__(self) -> None:
        self._buckets: dict[str, TokenBucket] = {}

    def charge(self, call: ChargeMutations, window: Window, now_ms: int) -> Admission:
        bucket = self._buckets.pop(call.account, None) or TokenBucket(window)
        self._buckets[call.account] = bucket
        if len(self._buckets) > MAX_ACCOUNTS:
            del self._buckets[next(iter(self._buckets))]
        if not call.may_refuse:
            return Admission(len(call.partitions), bucket.pay(sum(call.partitions), call.rate, now_ms))
        for admitted, partitions in enumerate(call.partitions):
            if throttle_ms := bucket.pay(0, call.rate, now_ms):
                return Admission(admitted, throttle_ms)
            bucket.pay(partitions, call.rate, now_ms)
        return Admission(len(call.partitions), 0)
