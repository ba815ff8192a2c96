web: squall web
worker: squall worker
