"""The mailbox, and the planner's view of the loop through it."""

import numpy as np
import pytest

from elastiq.control.remote import RemoteLoop
from elastiq.motion.lookahead import Queue
from elastiq.motion.stream import Chase
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS, QUEUE_SEGMENTS
from elastiq.realtime import mailbox as words
from elastiq.realtime.mailbox import EVENTS, NUMBER_OF, LoopEnd, Mailbox, PlannerEnd
from elastiq.realtime.states import Event, State

ROW = np.array([[1.0, 2.0]])
ROW_WORDS = 10  # of a command with that path


class Ends(Mailbox):
    """A mailbox for points of one column, with both its ends."""

    def __init__(self):
        super().__init__(1)
        self.queue, self.chase, self.point = Queue(raw=[3.0]), Chase(goal=[4.0]), np.array([5.0])
        self.loop, self.planner = LoopEnd(self, self.queue, self.chase, self.point), PlannerEnd(self)

    def post(self, epoch, path=ROW, event=Event.MOVE, moves=0, moves_s=0.0):
        return self.planner.post(epoch, NUMBER_OF[event], moves, moves_s, path)

    def take(self):
        commands, taken = [], self.loop.report.head.taken
        while (command := self.loop.take())[0] != taken:
            taken, epoch, event, rows = command
            commands.append((epoch, self.loop.path[:rows].tolist(), EVENTS[event], *self.loop.tally))
        return commands

    def epochs(self):
        return [command[0] for command in self.take()]

    def skip_to(self, place):
        self.words[words.POSTED] = self.loop.report.head.taken = place


def publish(mailbox, state=State.IDLE, segments=0, moving=False, **fields):
    mailbox.queue.head, mailbox.queue.tail = 7, 7 + segments
    for name, value in ({"state_number": NUMBER_OF[state]} | fields).items():
        setattr(mailbox.loop.report.head, name, value)
    mailbox.loop.report.head.cause += 1  # so that there is always something new
    mailbox.loop.publish(moving)


def remote(state=State.IDLE):
    publish(mailbox := Ends(), state)
    return mailbox, RemoteLoop(mailbox)


def test_commands_arrive_whole_and_in_order_wherever_the_ring_ends():
    mailbox, rng = Ends(), np.random.default_rng(0)
    for before_the_end in range(0, 60, 7):
        mailbox.skip_to((1 + before_the_end) * len(mailbox._ring) - before_the_end)
        sent = [(int(rng.integers(9)), rng.normal(size=(rng.integers(6), 2)), Event.JOG, 3, 1.5) for _ in range(3)]
        posted = [mailbox.post(*command) for command in sent]
        assert mailbox.take() == [(epoch, path.tolist(), *rest) for epoch, path, *rest in sent]
        assert posted[-1] == mailbox.words[words.POSTED] == mailbox.loop.report.head.taken


def test_the_longest_path_fits_behind_a_backlog_and_one_of_another_shape_is_not_posted():
    mailbox = Ends()
    longest = np.arange(2.0 * len(mailbox.loop.path)).reshape(-1, 2)
    assert not mailbox.post(0, np.vstack([longest, ROW])) and not mailbox.post(0, np.ones((1, 3)))
    assert len(longest) == MAX_MOVE_SEGMENTS and mailbox.post(0, words.NO_PATH)
    assert mailbox.post(1, longest[: words.BACKLOG_WORDS // 2]) and mailbox.post(2, longest)
    assert [(epoch, len(path)) for epoch, path, *_ in mailbox.take()] == [(0, 0), (1, 2048), (2, len(longest))]


@pytest.mark.parametrize("flips", [[1], [2**20], [-(2**63)], [1, 1], [-(2**63), -(2**63)]])
def test_a_command_that_is_half_written_waits_and_so_do_those_behind_it(flips):
    mailbox = Ends()
    for epoch in 1, 2:
        mailbox.post(epoch, moves=epoch)
    for word in range(ROW_WORDS + 1 - len(flips)):
        mailbox._ring[word : word + len(flips)] ^= flips
        assert mailbox.take() == [] and mailbox.loop.tally == (0, 0.0)
        mailbox._ring[word : word + len(flips)] ^= flips
    assert mailbox.epochs() == [1, 2]


def test_nor_is_one_taken_whose_words_have_changed_places():
    mailbox = Ends()
    mailbox.post(0)
    mailbox._ring[[ROW_WORDS - 2, ROW_WORDS - 1]] = mailbox._ring[[ROW_WORDS - 1, ROW_WORDS - 2]]
    assert mailbox.take() == []


def test_a_command_from_the_last_time_round_the_ring_is_not_taken_again():
    mailbox = Ends()
    mailbox.post(0)
    mailbox.skip_to(len(mailbox._ring))
    assert mailbox.take() == []


def test_a_snapshot_is_whole_or_is_not_there():
    mailbox, loop = remote()
    mailbox.loop.report.reason = b"the reason"
    publish(mailbox, State.RUNNING, faults=2)
    length, mailbox._board[1] = mailbox._board[1], 0
    assert not loop.refresh()
    mailbox._board[1] = length
    mailbox._board[5] ^= 1
    assert not loop.refresh() and (loop.state, loop.snapshot.state, loop.snapshot.faults) == (State.IDLE, State.IDLE, 0)
    mailbox._board[5] ^= 1
    assert loop.refresh() and (loop.snapshot.version, loop.snapshot.state, loop.faults) == (2, State.RUNNING, 2)
    assert loop.report.reason == b"the reason" and not loop.refresh()
    mailbox.loop.report.reason = b"x" * 9999
    publish(mailbox)
    assert loop.refresh() and loop.report.reason == b"x" * words.MAX_REASON_BYTES


def test_a_snapshot_has_the_point_the_one_before_it_and_the_goal():
    mailbox, loop = remote()
    assert loop.report.rows[[0, 2], 0].tolist() == [5, 3] and not (loop.snapshot.moving or loop.snapshot.following)
    mailbox.point[0], mailbox.chase.following = 6.0, True
    publish(mailbox, moving=True)
    assert loop.refresh() and loop.snapshot.moving and loop.snapshot.following
    assert (loop.report.point, loop.report.earlier_point, loop.report.goal) == (6, 5, 4)
    mailbox.loop.publish(False)
    assert loop.refresh() and loop.report.earlier_point == 5
    mailbox.loop.publish(False)
    assert not loop.refresh()


def test_each_snapshot_is_news_once_and_every_look_or_command_is_a_heartbeat():
    mailbox, loop = remote()
    assert (loop.state, loop.at_rest, loop.held, loop.epoch, loop.caught_up) == (State.IDLE, True, False, 0, True)
    assert (loop.free_segments, loop.moves_ahead) == (QUEUE_SEGMENTS, (0, 0.0))
    publish(mailbox)
    assert [loop.refresh(), loop.refresh()] == [True, False]
    loop.post(Event.MOVE, ROW[:0])
    assert mailbox.words[words.HEARTBEAT] == 4


@pytest.mark.parametrize("release_due", [False, True])
def test_it_is_at_rest_once_the_boards_are_as_its_state_says_or_cannot_be_told(release_due):
    resting = set()
    for state in State:
        publish(mailbox := Ends(), state, release_due=release_due)
        resting |= {state} if RemoteLoop(mailbox).at_rest else set()
    assert resting == ({State.FAULT} if release_due else {State.FAULT, State.IDLE, State.OFF})


def test_a_command_counts_from_when_it_is_posted():
    mailbox, loop = remote()
    loop.post(Event.MOVE, ROW, 0.5)
    loop.post(Event.MOVE, ROW, 0.25)
    loop.post(Event.MOVE, ROW[:0])
    publish(mailbox)
    assert loop.refresh() and (loop.state, loop.at_rest, loop.caught_up) == (State.RUNNING, False, False)
    assert (loop.free_segments, loop.moves_ahead) == (QUEUE_SEGMENTS - 2, (2, 0.75))
    assert [command[-2:] for command in mailbox.take()] == [(1, 0.5), (2, 0.75), (2, 0.75)]
    publish(mailbox, State.RUNNING, segments=2, moves_begun=1, begun_s=0.5)
    assert loop.refresh() and (loop.queued_segments, loop.moves_ahead) == (2, (1, 0.25))
    publish(mailbox)
    assert loop.refresh() and (loop.state, loop.at_rest, loop.moves_ahead) == (State.IDLE, True, (0, 0.0))


@pytest.mark.parametrize(("segments", "free"), [(QUEUE_SEGMENTS - 1, 1), (QUEUE_SEGMENTS + 5, 0)])
def test_a_full_queue_has_no_room(segments, free):
    mailbox, loop = remote()
    publish(mailbox, segments=segments)
    assert loop.refresh() and loop.free_segments == free


def test_nor_has_a_mailbox_that_the_loop_does_not_empty():
    mailbox, loop = remote()
    loop.post(Event.MOVE, ROW)
    mailbox.take()
    publish(mailbox)
    loop.refresh()
    loop._posted += words.BACKLOG_WORDS - 1
    assert loop.free_segments
    loop._posted += 1
    assert loop.free_segments == 0


def test_the_epoch_is_raised_by_stops_and_by_faults():
    mailbox, loop = remote()
    loop.stop()
    assert (loop.epoch, loop.state, loop.at_rest, loop.caught_up) == (1, State.IDLE, True, False)
    publish(mailbox, stops=1, faults=2)
    loop.refresh()
    loop.post(Event.MOVE, ROW[:0])
    assert loop.epoch == mailbox.epochs()[0] == 3


def test_a_fault_voids_the_commands_that_the_loop_has_yet_to_take():
    mailbox, loop = remote()
    loop.stop()
    publish(mailbox, faults=1)
    assert loop.refresh() and (loop.state, loop.at_rest) == (State.STOPPING, False)


def test_a_stop_lasts_until_the_loop_has_obeyed_it():
    mailbox, loop = remote(State.RUNNING)
    loop.hold(True)
    assert loop.held and mailbox.words[words.URGENT] == words.HOLD
    loop.stop()
    publish(mailbox, State.RUNNING)
    assert loop.refresh() and (loop.state, loop.at_rest, loop.held) == (State.STOPPING, False, False)
    loop.stop(held=True)
    assert mailbox.words[words.URGENT] == 2 * words.ONE_STOP + words.HOLD


def test_a_later_stop_does_not_undo_a_release_and_does_not_repeat_one_that_is_over():
    mailbox, loop = remote()
    loop.stop(release=True)
    assert (loop.state, loop.at_rest) == (State.STOPPING, False)
    loop.stop()
    assert mailbox.words[words.URGENT] == 2 * words.ONE_STOP + words.RELEASE
    publish(mailbox, stops=2)
    loop.refresh()
    loop.stop()
    assert mailbox.words[words.URGENT] == 3 * words.ONE_STOP


def test_changes_that_cancel_in_a_weighted_sum_are_still_news():
    mailbox, loop = remote()
    head = mailbox.loop.report.head
    head.stops = 2
    mailbox.loop.publish(False)
    loop.refresh()
    head.taken, head.stops, head.faults = 1, 0, 1
    mailbox.loop.publish(False)
    assert loop.refresh() and loop.faults == 1


def test_a_command_whose_stale_words_cancel_in_a_weighted_sum_waits():
    mailbox = Ends()
    mailbox.post(0, np.array([[1.0, 2.0], [2.0, 1.0]]))
    mailbox._ring[ROW_WORDS - 2 : ROW_WORDS + 2] = np.array([2.0, 1.0, 1.0, 2.0]).view(np.int64)
    assert mailbox.take() == []
