"""The Dask cluster that the scaling figures are measured on."""


def two_workers():
    from distributed import LocalCluster  # Slow to import, and most workloads need none.

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
