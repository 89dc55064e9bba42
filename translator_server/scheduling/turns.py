"""The requests that have sentences waiting, in the order of their turns."""

from translator_server.scheduling import policy
from translator_server.scheduling.ticket import Job, Ticket


class Turns:
    """Fair queuing: callers share the engine equally, by token cost, and so do their requests.

    After a turn, the next is due once others have been served as much. So a document that has just
    filled a batch lets many lines pass, and is never starved. The batcher's lock guards this.
    """

    def __init__(self) -> None:
        # Time is counted in the cost of all that has been served.
        self._now = 0
        # When each one's next turn is due. Both hold only those that have sentences waiting.
        self._tickets: dict[Ticket, int] = {}
        self._callers: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def sentences(self) -> int:
        return sum(len(ticket.waiting) for ticket in self._tickets)

    def sizes(self) -> frozenset[policy.Size]:
        return frozenset(ticket.size for ticket in self._tickets)

    def add(self, ticket: Ticket) -> None:
        self._tickets.setdefault(ticket, self._now)
        self._callers.setdefault(ticket.call.caller, self._now)

    def remove(self, ticket: Ticket) -> None:
        if self._tickets.pop(ticket, None) is None:
            return
        caller = ticket.call.caller
        if all(other.call.caller != caller for other in self._tickets):
            del self._callers[caller]

    def in_order(self) -> list[Ticket]:
        def due(ticket: Ticket) -> tuple[int, int]:
            return self._callers[ticket.call.caller], self._tickets[ticket]

        return sorted(self._tickets, key=due)

    def take(self, counts: dict[Ticket, int]) -> list[Job]:
        """Take so many sentences from each ticket, as one turn."""
        taken = {ticket: ticket.take(count) for ticket, count in counts.items() if count}
        costs = {
            ticket: sum(policy.cost_of(job.sentence) for job in jobs)
            for ticket, jobs in taken.items()
        }
        self._now += sum(costs.values())
        for ticket in taken:
            self._callers[ticket.call.caller] = self._now
        for ticket, cost in costs.items():
            self._tickets[ticket] = self._now + cost
            self._callers[ticket.call.caller] += cost
            if not ticket.waiting:
                self.remove(ticket)
        return [job for jobs in taken.values() for job in jobs]
