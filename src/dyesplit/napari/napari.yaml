name: dyesplit
display_name: dyesplit
categories: [Image Processing, IO]
contributions:
  commands:
    - {id: dyesplit.read, title: Open an image with its bands, python_name: "dyesplit.napari.reader:get_reader"}
    - {id: dyesplit.phantom, title: Simulate a phantom, python_name: "dyesplit.napari.reader:phantom"}
    - {id: dyesplit.slide, title: Simulate a slide, python_name: "dyesplit.napari.reader:slide"}
    - {id: dyesplit.widget, title: Separate dyes, python_name: "dyesplit.napari.widget:SeparateDyes"}
  readers:
    - command: dyesplit.read
      accepts_directories: true
      # Not *.csv, which in napari holds points and shapes. The last row is ENVI's data files.
      filename_patterns: [
        "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.lsm", "*.qptiff", "*.svs", "*.ndpi", "*.scn", "*.bif",
        "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.webp", "*.npy", "*.hdr", "*.mat", "*.zarr",
        "*.czi", "*.lif", "*.nd2", "*.oib", "*.oif", "*.oir", "*.mrxs", "*.dcm", "*.txt", "*.tsv", "*.asc",
        "*.raw", "*.img", "*.dat", "*.bil", "*.bip", "*.bsq",
      ]
  sample_data:
    - {command: dyesplit.phantom, key: phantom, display_name: Phantom with two fluorophores}
    - {command: dyesplit.slide, key: slide, display_name: Spectral slide with two stains}
  widgets:
    - {command: dyesplit.widget, display_name: Separate dyes}
