// The entry point of the Previous and Next buttons. Streamlit merges rapid clicks, so this reports their running sum.

export default function renderStepper({ parentElement, setStateValue }) {
  const row = parentElement.querySelector(".stepper");
  row.clickSum ??= { series: Math.random(), total: 0 }; // `series` identifies this instance of the buttons
  for (const button of row.children) {
    button.onclick = () => {
      row.clickSum = { ...row.clickSum, total: row.clickSum.total + Number(button.value) };
      setStateValue("sum", row.clickSum);
    };
  }
}
