import re

from mqhost.server.registry import served_apis, served_versions


def test_every_handler_is_in_a_file_that_is_named_after_its_api():
    for api in served_apis().values():
        name = re.sub(r"\B(?=[A-Z])", "_", api.request.API_NAME).lower()
        assert api.handler.__module__.rpartition(".")[2] in name


def test_what_is_advertised_before_a_handler_is_loaded_is_what_it_serves():
    assert served_versions() == {key: api.versions for key, api in served_apis().items()}
