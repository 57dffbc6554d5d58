// Measures the page for test_console.py, as `probes.NAME()`.
Object.assign(window, {
  probes: {
    /** The least contrast ratio, as WCAG defines it, of any text against its ground; and the page's luminance. */
    contrast() {
      const canvas = document.createElement("canvas");
      const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
      /** @param {string[]} layers */
      const luminance = (layers) => {
        for (const colour of layers) {
          context.fillStyle = colour;
          context.fillRect(0, 0, 1, 1);
        }
        const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((level) =>
          (level <= 10 ? level / 255 / 12.92 : ((level / 255 + 0.055) / 1.055) ** 2.4));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
      };
      /** @type {(element: Element | null) => string[]} */
      const grounds = (element) =>
        (element ? [...grounds(element.parentElement), getComputedStyle(element).backgroundColor] : []);
      const ratios = [...document.querySelectorAll("body *")]
        .filter((element) => element.getClientRects().length && element.firstChild instanceof Text)
        .map((element) => {
          const { color, fill } = getComputedStyle(element);
          const pair = [luminance(grounds(element)), luminance([element instanceof SVGElement ? fill : color])];
          return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
        });
      return { least: Math.min(...ratios), texts: ratios.length, page: luminance(grounds(document.body)) };
    },

    /** How far the page, or an open dialog, scrolls sideways. */
    overflow() {
      const boxes = [...document.querySelectorAll("html, dialog")];
      return Math.max(...boxes.map((box) => box.scrollWidth - box.clientWidth));
    },

    /** @param {HTMLCanvasElement} canvas */
    opaquePixels(canvas) {
      const { data } = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"))
        .getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((level, i) => i % 4 === 3 && level === 255).length / (data.length / 4);
    },
  },
});
