from tests.chaos.run import Chaos


async def test_each_kind_of_fault_once_loses_and_doubles_nothing():
    chaos = Chaos(seed=1, faults=15, clients=8)

    await chaos.run()

    assert len(chaos.injected) == 15
    assert chaos.checked["runs"] >= chaos.clients
    assert chaos.checked["reconnections"]
