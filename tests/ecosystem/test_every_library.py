"""Under `tenure run --memory`, large data is held whichever library or process allocates it."""

from support.malloc import run_spilling


def test_loaded_arrays_and_columns_spill_and_keep_their_values(tmp_path):
    code = """
        import os, pickle
        import h5py, joblib, pandas as pd, pyarrow as pa
        os.chdir(os.path.dirname(__file__))
        x = np.arange(200_000.0)
        frame = pd.DataFrame({"a": x})
        frame.to_pickle("frame.pickle"), frame.to_parquet("frame.parquet")
        joblib.dump(x, "x.joblib"), np.save("x.npy", x)
        with h5py.File("x.h5", "w") as file:
            file["x"] = x
            loaded = {"h5py": file["x"][:]}
        loaded |= {f"pickle {each}": pickle.loads(pickle.dumps(x, each)) for each in (4, 5)}
        loaded |= {
            "read_pickle": pd.read_pickle("frame.pickle").a.values,
            "read_parquet": pd.read_parquet("frame.parquet").a.values,
            "arrow": pa.array(x.tolist()).to_numpy(),
            "joblib": joblib.load("x.joblib"),
            "np.load": np.load("x.npy"),
        }
        for name, array in loaded.items():
            assert tn.locate(array).place == "file" and np.array_equal(array, x), name
    """
    run_spilling(code, tmp_path)


def test_solvers_own_memory_spills(tmp_path):
    code = """
        from scipy import sparse
        from scipy.sparse.linalg import splu
        line = sparse.diags([-1.0, 2, -1], [-1, 0, 1], (100, 100))
        matrix, ones = sparse.kronsum(line, line).tocsc(), np.ones(100 * 100)
        before = tn.stats("file").live
        factors = splu(matrix)
        assert tn.stats("file").live - before > 8 * factors.nnz
        assert np.allclose(matrix @ factors.solve(ones), ones)
    """
    run_spilling(code, tmp_path)


def test_arrays_of_loky_and_spawned_workers_spill(tmp_path):
    code = """
        import multiprocessing
        from joblib import Parallel, delayed
        def work(_):
            return tn.locate(np.ones(1_000_000)).place
        if __name__ == "__main__":
            print(*Parallel(2)(delayed(work)(each) for each in range(2)))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(*pool.map(work, [0]))
    """
    assert run_spilling(code, tmp_path) == "file file\nfile\n"
