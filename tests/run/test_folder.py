from threading import Timer

from raysurv.storage.folder import Folder


def test_folder_can_be_listed_while_a_worker_makes_it(tmp_path):
    for attempt in range(200):
        folder = Folder.at(tmp_path / str(attempt))
        worker = Timer(1e-4, folder.write, ["weights", b"1"])
        worker.start()
        while worker.is_alive():
            assert folder.names() in ([], ["weights"])
        assert folder.names() == ["weights"]
