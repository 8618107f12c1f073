//! What the window shows and where: positions, hit-testing and pixels.

use serde_json::{Value, json};

use crate::page::Page;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// A script for the first element that matches the selector.
pub fn first(selector: &str) -> String {
    format!("document.querySelector({selector:?})")
}

/// A script for the first element that matches the selector and holds the text.
pub fn holding(selector: &str, text: &str) -> String {
    format!(
        "[...document.querySelectorAll({selector:?})].find((own) => own.textContent.includes({text:?}))"
    )
}

/// A script for the button with this label.
pub fn button(label: &str) -> String {
    first(&format!("[aria-label={label:?}]"))
}

/// In these methods, an `element` is a script that finds one.
impl Page {
    pub fn use_phone(&self) {
        let phone = json!({ "width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true });
        self.devtools("Emulation.setDeviceMetricsOverride", phone);
    }

    /// The middle of the element's first line or box, in the window.
    #[track_caller]
    pub fn middle(&self, element: &str) -> Point {
        self.until(element);
        let area = self.eval(&format!("{element}.getClientRects()[0].toJSON()"));
        let number = |name: &str| area[name].as_f64().unwrap();
        Point { x: number("x") + number("width") / 2.0, y: number("y") + number("height") / 2.0 }
    }

    #[track_caller]
    pub fn scroll_to(&self, element: &str) -> Point {
        self.until(element);
        self.eval(&format!("{element}.scrollIntoView({{ block: 'center' }})"));
        self.middle(element)
    }

    /// Waits until the element is there, with nothing over it.
    #[track_caller]
    pub fn shows_at(&self, element: &str, Point { x, y }: Point) {
        self.until(&format!("{element}?.contains(document.elementFromPoint({x}, {y}))"));
        let now = self.middle(element);
        assert!((now.y - y).abs() <= 1.5, "{element} has moved from {y} to {}", now.y);
    }

    /// Waits for the text, and checks that one can scroll to it and that nothing hides or cuts it.
    #[track_caller]
    pub fn paints(&self, selector: &str, text: &str) {
        self.until(&format!(
            "[...document.querySelectorAll({:?})].some((own) => {{
                const holds = (element) => element.textContent.includes({text:?});
                if (!holds(own) || [...own.children].some(holds)) return false;
                own.scrollIntoView({{ block: 'center', inline: 'center' }});
                const [area] = own.getClientRects();
                const isCut = own instanceof HTMLElement && own.scrollWidth > own.clientWidth + 1;
                return area && !isCut
                    && own.contains(document.elementFromPoint(area.x + 4, area.y + area.height / 2));
            }})",
            format!(":is({selector}), :is({selector}) *"),
        ));
    }

    fn mouse(&self, kind: &str, Point { x, y }: Point) {
        let (button, clicks) = if kind == "mouseMoved" { ("none", 0) } else { ("left", 1) };
        let event = json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": clicks });
        self.devtools("Input.dispatchMouseEvent", event);
    }

    pub fn move_to(&self, point: Point) {
        self.mouse("mouseMoved", point);
    }

    #[track_caller]
    pub fn point_at(&self, element: &str) -> Point {
        let point = self.scroll_to(element);
        self.move_to(point);
        point
    }

    /// Clicks whatever is there.
    pub fn click_at(&self, point: Point) {
        self.mouse("mousePressed", point);
        self.mouse("mouseReleased", point);
    }

    /// For each element that matches, how many pixels within two of it have its fill colour.
    pub fn painted_pixels(&self, selector: &str) -> Vec<u64> {
        let counts = self.eval(&format!(
            "(async () => {{
                const bytes = Uint8Array.from(atob({:?}), (letter) => letter.charCodeAt(0));
                const image = await createImageBitmap(new Blob([bytes]));
                const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
                canvas.drawImage(image, 0, 0);
                return [...document.querySelectorAll({selector:?})].map((own) => {{
                    const fill = getComputedStyle(own).fill.match(/\\d+/g).slice(0, 3);
                    const {{ x, y, width, height }} = own.getBoundingClientRect();
                    const {{ data }} = canvas.getImageData(x - 2, y - 2, width + 5, height + 5);
                    const isFill = (at) => fill.every((part, n) => Math.abs(data[at + n] - part) < 12);
                    return data.filter((_, at) => at % 4 === 0 && isFill(at)).length;
                }});
            }})()",
            self.screenshot()
        ));
        counts.as_array().unwrap().iter().filter_map(Value::as_u64).collect()
    }
}
