# What conf/model/small_cnn.yaml leaves to the kind of data.
digits:
  epochs: ${if_mixed:18,${if_picked:60,${if_quantized:${if_attacked:10,32},${if_attacked:20,13}}}}
  model: # Ink is black or white, so a steep contrast loses little, and it flattens small changes.
    contrast: ${if_picked:${if_attacked:12,6},${if_quantized:${if_attacked:12,4},12}}
    lr: ${if_picked:2e-3,${if_quantized:6e-4,${if_attacked:1.5e-3,5e-3}}}
    channels: ${if_mixed:[24,48],${if_picked:${if_attacked:[16,32],[16,32,64]},${if_quantized:[8,16]}}}
    hidden: ${if_mixed:[128],${if_picked:[128],${if_quantized:[]}}}
    muon_lr: ${if_mixed:0.03,${if_picked:${if_attacked:4e-3,null},null}}

images:
  epochs: ${if_mixed:20,${if_picked:100,${if_quantized:${if_attacked:10,32},13}}}
  model: # Averages let photographs shift, and CROWN is quick and tight behind a single convolution.
    channels: ${if_mixed:[96],${if_quantized:[8,16]}}
    pool: ${if_mixed:2,${if_quantized:2}}
    last_pool: ${if_mixed:2,null}
