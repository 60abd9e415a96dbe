import pytest

from threadwire.settings import Settings


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("redis://redis:6379", "redis://:a%2Fb%40%5C1@redis:6379"),
        ("rediss://app@redis/2", "rediss://app:a%2Fb%40%5C1@redis/2"),
        ("redis://app:old@redis", "redis://app:a%2Fb%40%5C1@redis"),
        ("redis+sentinel://one:26379,two:26379/main", "redis+sentinel://:a%2Fb%40%5C1@one:26379,two:26379/main"),
        ("unix:///run/redis@1.sock", "unix://:a%2Fb%40%5C1@/run/redis@1.sock"),
    ],
)
def test_the_redis_password_goes_into_any_form_of_url(given, used):
    assert Settings.load(redis_url=given, redis_password=r"a/b@\1").redis_url == used
