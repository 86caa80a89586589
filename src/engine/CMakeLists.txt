moraine_layer(engine
  SOURCES async_scheduler.cpp engine.cpp evaluator.cpp file_watch.cpp generation.cpp image_encoder.cpp
          job.cpp job_images.cpp prompt_image.cpp mask_thread.cpp model_spec.cpp pacer.cpp perplexity.cpp pipeline.cpp profiler.cpp
          rank_worker.cpp remote_runner.cpp runner.cpp sampler.cpp scheduler.cpp sequence.cpp sharded_buffer.cpp slot.cpp
          slot_prefill.cpp
          cache/budget.cpp cache/checkpoints.cpp cache/disk_writer.cpp cache/downloader.cpp cache/folder.cpp cache/key.cpp
          cache/page_key.cpp cache/prefix_tree.cpp cache/store.cpp
          drafting/acceptance.cpp drafting/costs.cpp drafting/heads.cpp drafting/lookup.cpp drafting/policy.cpp
          drafting/settings.cpp drafting/verifier.cpp
  USES moraine_models moraine_placement moraine_text
  PRIVATE moraine_digest PkgConfig::xxhash)
target_compile_definitions(moraine_engine PRIVATE MORAINE_VERSION="${PROJECT_VERSION}")
moraine_compile_as_one(moraine_engine APART drafting/costs.cpp)
